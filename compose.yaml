# The gateway, with speech on its CPUs, and the chat model on vLLM. See docs/deployment.md.
services:
  gateway:
    build: .
    environment:
      DUPLEX_API_KEY: ${DUPLEX_API_KEY:?set it to the key that callers must give}
      DUPLEX_ADVERTISED_ADDRESS: ${DUPLEX_ADVERTISED_ADDRESS:?set it to the IP address at which callers reach this machine}
      DUPLEX_LLM: http://vllm:8000/v1
    ports:
      - 127.0.0.1:8000:8000  # for a reverse proxy with TLS
      - 50000-50099:50000-50099/udp
    volumes:
      - gateway-cache:/home/duplex/.cache
    depends_on:
      vllm:
        condition: service_healthy
    stop_grace_period: 35s  # over the 25 s for which calls drain
    restart: unless-stopped

  vllm:
    image: vllm/vllm-openai:v0.32.0
    command:
      - ${MODEL:-Qwen/Qwen3-VL-2B-Instruct}
      - --max-model-len=8192
      - --scheduling-policy=priority
      - --enable-prompt-tokens-details
    environment:
      - HF_TOKEN
    volumes:
      - vllm-cache:/root/.cache
    shm_size: 8gb
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: 1
              capabilities: [gpu]
    healthcheck:
      test: [CMD, python3, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/health')"]
      interval: 10s
      start_period: 20m
    restart: unless-stopped

volumes:
  gateway-cache:
  vllm-cache:
