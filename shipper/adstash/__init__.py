"""Takes over from condor_adstash: its settings, and the place that it had reached."""
