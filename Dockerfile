FROM python:3.13-slim AS build
WORKDIR /src
COPY requirements/base.txt requirements/base.txt
RUN python -m venv /opt/bop-audit && /opt/bop-audit/bin/pip install --no-cache-dir --no-deps -r requirements/base.txt
COPY pyproject.toml README.md ./
COPY alembic alembic
COPY app app
COPY bop_audit bop_audit
RUN /opt/bop-audit/bin/pip install --no-cache-dir --no-deps .

FROM python:3.13-slim
RUN useradd --uid 10001 --create-home bop && install -d -o bop /data
COPY --from=build /opt/bop-audit /opt/bop-audit
ENV PATH=/opt/bop-audit/bin:$PATH
USER 10001
# Without BOP_DATABASE_URL, the SQLite file is made here.
WORKDIR /data
VOLUME /data
EXPOSE 8000
# http.client, unlike urllib, ignores HTTP_PROXY.
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s CMD ["python", "-c", "import http.client, os, sys; api = http.client.HTTPConnection('127.0.0.1', int(os.environ.get('BOP_PORT', 8000)), timeout=4); api.request('GET', '/readyz'); sys.exit(api.getresponse().status != 200)"]
ENTRYPOINT ["bop-audit"]
CMD ["serve", "--host", "0.0.0.0"]
