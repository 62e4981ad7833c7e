# The proxy. It runs no model, so it needs no compiler. docs/servers/production.md shows how to run it.
FROM python:3.12-slim

WORKDIR /source
COPY pyproject.toml README.md LICENSE ./
COPY src src
RUN python -m pip install --no-cache-dir ".[proxy]"

USER 65532:65532
WORKDIR /data
ENV HOME=/tmp LOGITSMITH_HOST=0.0.0.0 LOGITSMITH_PORT=8000
EXPOSE 8000
HEALTHCHECK CMD ["python", "-c", "import http.client, os; c = http.client.HTTPConnection('127.0.0.1', os.environ['LOGITSMITH_PORT']); c.request('GET', '/health'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["logitsmith", "serve"]
