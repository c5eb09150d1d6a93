"""The ClassAd language as HTCondor writes it: values, ads, safe evaluation and secrets."""
