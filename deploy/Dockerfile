FROM python:3.11-slim
COPY . /source
RUN pip install --no-cache-dir /source && useradd --create-home spanjury
USER spanjury
WORKDIR /home/spanjury
COPY deploy/otel-config.yaml .
EXPOSE 4317 4318 8501
ENTRYPOINT ["spanjury"]
CMD ["serve"]
