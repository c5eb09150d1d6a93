"""The dashboards, and their import into OpenSearch Dashboards or Kibana."""

from urllib3 import encode_multipart_formdata

from shipper.errors import OutputError
from shipper.outputs.connection import Connection
from shipper.settings import Settings
from shipper.views.dashboards import kibana


def install(url: str, settings: Settings) -> int:
    """Replaces what an earlier import made under this prefix. Returns the number of objects."""
    file = "condor-shipper.ndjson", kibana.export(settings), "application/ndjson"
    form, content_type = encode_multipart_formdata({"file": file})
    headers = {
        "content-type": content_type,
        "kbn-xsrf": "true",
        "osd-xsrf": "true",
        "securitytenant": "global",  # or OpenSearch Dashboards shows them to this account alone
    }
    connection = Connection(settings, urls=[url])
    advice = "--dashboards-url must lead to OpenSearch Dashboards or Kibana, usually on port 5601."
    try:
        reply = connection.request(
            "POST", "/api/saved_objects/_import", form, {"overwrite": True}, headers=headers
        )
    except OutputError as error:
        raise OutputError(f"Cannot import the dashboards. {error} {advice}") from None
    finally:
        connection.close()
    if not isinstance(reply, dict) or "success" not in reply:
        raise OutputError(f"{connection.url} did not answer as an import does. {advice}")
    if not reply["success"]:
        refused = [f"{item['id']} ({item['error']['type']})" for item in reply.get("errors", [])]
        raise OutputError(f"{connection.url} refused these dashboard objects: {', '.join(refused)}.")
    return int(reply["successCount"])
