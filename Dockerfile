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
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/readyz', timeout=4)"]
ENTRYPOINT ["bop-audit"]
CMD ["serve", "--host", "0.0.0.0"]
