"""The dashboards, and their import into OpenSearch Dashboards or Kibana."""

from shipper.errors import OutputError
from shipper.outputs.connection import Connection
from shipper.records import digest
from shipper.settings import Settings
from shipper.views.dashboards import kibana


def install(url: str, settings: Settings) -> int:
    """Replaces what an earlier import made under this prefix. Returns the number of objects."""
    content = kibana.export(settings)
    boundary = digest(content)
    form = (
        f'--{boundary}\r\nContent-Disposition: form-data; name="file"; filename="condor-shipper.ndjson"\r\n'
        f"Content-Type: application/ndjson\r\n\r\n{content}\r\n--{boundary}--\r\n"
    )
    headers = {
        "content-type": f"multipart/form-data; boundary={boundary}",
        "kbn-xsrf": "true",
        "osd-xsrf": "true",
        "securitytenant": "global",  # or OpenSearch Dashboards shows them to this account alone
    }
    connection = Connection(settings, urls=[url])
    advice = "--dashboards-url must lead to OpenSearch Dashboards or Kibana, usually on port 5601."
    try:
        reply = connection.request(
            "POST", "/api/saved_objects/_import", form.encode(), {"overwrite": True}, headers=headers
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
