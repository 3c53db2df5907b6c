# Two gateway replicas in front of three model servers: serve run examples/ray.yaml
http_options:
  host: 127.0.0.1
  port: 8000

applications:
  - name: duplex
    import_path: duplex.ray:build
    args:
      llm: http://127.0.0.1:8001/v1
      stt: http://127.0.0.1:8002/v1
      tts: http://127.0.0.1:8003/v1
      max_calls: 20
      udp_ports: 50000-50099
    deployments:
      - name: Gateway
        num_replicas: 2
