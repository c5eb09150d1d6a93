# For Grafana's provisioning/datasources/. See docs/dashboards.md.
apiVersion: 1
datasources:
  - name: htcondor-events
    type: grafana-opensearch-datasource
    access: proxy
    url: http://localhost:9200
    jsonData: {"timeField": "@timestamp", "database": "htcondor-events-*,-htcondor-events-*-*", "flavor": "opensearch", "version": "2.19.0"}
  - name: htcondor-jobs
    type: grafana-opensearch-datasource
    access: proxy
    url: http://localhost:9200
    jsonData: {"timeField": "@timestamp", "database": "htcondor-jobs-*,-htcondor-jobs-*-*", "flavor": "opensearch", "version": "2.19.0"}
  - name: htcondor-logs
    type: grafana-opensearch-datasource
    access: proxy
    url: http://localhost:9200
    jsonData: {"timeField": "@timestamp", "database": "htcondor-logs-*,-htcondor-logs-*-*", "flavor": "opensearch", "version": "2.19.0"}
  - name: htcondor-metrics
    type: grafana-opensearch-datasource
    access: proxy
    url: http://localhost:9200
    jsonData: {"timeField": "@timestamp", "database": "htcondor-metrics-*,-htcondor-metrics-*-*", "flavor": "opensearch", "version": "2.19.0"}
  - name: htcondor-runs
    type: grafana-opensearch-datasource
    access: proxy
    url: http://localhost:9200
    jsonData: {"timeField": "@timestamp", "database": "htcondor-runs-*,-htcondor-runs-*-*", "flavor": "opensearch", "version": "2.19.0"}
  - name: htcondor-transfers
    type: grafana-opensearch-datasource
    access: proxy
    url: http://localhost:9200
    jsonData: {"timeField": "@timestamp", "database": "htcondor-transfers-*,-htcondor-transfers-*-*", "flavor": "opensearch", "version": "2.19.0"}
