# The gateway. EXTRAS=local adds the embedded models' code; with EXTRAS= every model must be at a URL.
# EXTRAS=local-kokoro leaves out Piper, which is under the GPL: see docs/voices.md.
FROM python:3.11-slim

ARG EXTRAS=local
RUN --mount=type=bind,target=/source \
    pip install --no-cache-dir --constraint /source/constraints.txt "/source${EXTRAS:+[$EXTRAS]}"

# A volume takes its owner from the folder that it covers.
RUN useradd --create-home --uid 10001 duplex && install -d -o duplex -g duplex /home/duplex/.cache
USER 10001
WORKDIR /home/duplex

ENV DUPLEX_HOST=0.0.0.0 DUPLEX_PORT=8000 DUPLEX_UDP_PORTS=50000-50099 DUPLEX_LOG_FORMAT=json
EXPOSE 8000 50000-50099/udp

# The first start downloads the models.
HEALTHCHECK --interval=10s --timeout=5s --start-period=10m \
    CMD ["python", "-c", "import http.client, os; c = http.client.HTTPConnection('127.0.0.1', int(os.environ['DUPLEX_PORT'])); c.request('GET', '/health'); raise SystemExit(c.getresponse().status != 200)"]

# With no shell in between, SIGTERM reaches the server, which drains its calls.
ENTRYPOINT ["duplex"]
CMD ["serve"]
