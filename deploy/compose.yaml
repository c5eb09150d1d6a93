# One OpenSearch node and its Dashboards, reachable from this host alone: docker compose up -d
#
# The security plugin is off, so whoever can connect can read and delete everything. For schedds on other hosts,
# keep the ports on loopback and put a proxy with TLS and authentication in front, or turn the plugin on with
# certificates of your own and the roles in deploy/roles/.
name: condor-shipper

services:
  opensearch:
    image: opensearchproject/opensearch:3.5.0
    restart: unless-stopped
    environment:
      discovery.type: single-node
      DISABLE_INSTALL_DEMO_CONFIG: "true"
      DISABLE_SECURITY_PLUGIN: "true"
      # Give it at most half of the host's memory.
      OPENSEARCH_JAVA_OPTS: -Xms${HEAP:-2g} -Xmx${HEAP:-2g}
    ulimits:
      nofile: 65536
    ports:
      - 127.0.0.1:9200:9200
    volumes:
      - indices:/usr/share/opensearch/data
    healthcheck:
      test: [CMD, curl, --fail, --silent, "http://localhost:9200/_cluster/health?wait_for_status=yellow"]
      interval: 10s
      start_period: 2m

  dashboards:
    image: opensearchproject/opensearch-dashboards:3.5.0
    restart: unless-stopped
    environment:
      OPENSEARCH_HOSTS: '["http://opensearch:9200"]'
      DISABLE_SECURITY_DASHBOARDS_PLUGIN: "true"
    ports:
      - 127.0.0.1:5601:5601
    depends_on:
      opensearch:
        condition: service_healthy

volumes:
  indices:
