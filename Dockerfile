FROM python:3.11-slim

# `quantization: int8` compiles its kernels for the processor that runs them.
RUN apt-get update && apt-get install --yes --no-install-recommends gcc libc6-dev && rm -rf /var/lib/apt/lists/*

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
