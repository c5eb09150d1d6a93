# For Grafana's provisioning/datasources/. See docs/dashboards.md.
apiVersion: 1
datasources:
  - name: htcondor-events
    type: elasticsearch
    access: proxy
    url: http://localhost:9200
    jsonData: {"timeField": "@timestamp", "index": "htcondor-events-*,-htcondor-events-*-*"}
  - name: htcondor-jobs
    type: elasticsearch
    access: proxy
    url: http://localhost:9200
    jsonData: {"timeField": "@timestamp", "index": "htcondor-jobs-*,-htcondor-jobs-*-*"}
  - name: htcondor-logs
    type: elasticsearch
    access: proxy
    url: http://localhost:9200
    jsonData: {"timeField": "@timestamp", "index": "htcondor-logs-*,-htcondor-logs-*-*"}
  - name: htcondor-metrics
    type: elasticsearch
    access: proxy
    url: http://localhost:9200
    jsonData: {"timeField": "@timestamp", "index": "htcondor-metrics-*,-htcondor-metrics-*-*"}
  - name: htcondor-runs
    type: elasticsearch
    access: proxy
    url: http://localhost:9200
    jsonData: {"timeField": "@timestamp", "index": "htcondor-runs-*,-htcondor-runs-*-*"}
  - name: htcondor-transfers
    type: elasticsearch
    access: proxy
    url: http://localhost:9200
    jsonData: {"timeField": "@timestamp", "index": "htcondor-transfers-*,-htcondor-transfers-*-*"}
