FROM python:3.11-slim

WORKDIR /src
COPY pyproject.toml constraints.txt README.md ./
COPY console console
RUN pip install --no-cache-dir -c constraints.txt .

RUN useradd --create-home --uid 1000 cloudedge && install -d -o cloudedge /data
USER cloudedge

# Jobs, datasets, the store and downloaded models all live on the volume.
ENV CLOUDEDGE_DB=/data/store.db HF_HOME=/data/huggingface XDG_CONFIG_HOME=/data/config
VOLUME /data
WORKDIR /data
EXPOSE 8080
ENTRYPOINT ["cloudedge-console"]
