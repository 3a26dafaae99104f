# Tests, builds, pushes, deploys and smoke-tests. Run it with Terraform's deploy_command output.
substitutions:
  _REGION: us-central1
  _NAME: hearth
  _MAIN: ./cmd/hearth-server
  _AGENTS: examples
  _BASE: gcr.io/distroless/static-debian12:nonroot
  _IMAGE: ${_REGION}-docker.pkg.dev/${PROJECT_ID}/${_NAME}/server:${BUILD_ID}

options:
  dynamicSubstitutions: true
  logging: CLOUD_LOGGING_ONLY
  env:
    - CGO_ENABLED=0
    - GOCACHE=/workspace/.cache/build
    - GOMODCACHE=/workspace/.cache/modules

steps:
  - id: test
    name: golang:1.26
    args: [go, test, ./...]

  - id: build
    name: golang:1.26
    entrypoint: bash
    args:
      - -euc
      - |
        mkdir -p .image/app
        go build -ldflags='-s -w' -o .image/app/server ${_MAIN}
        cp -r ${_AGENTS} .image/app/agents
        tar -C .image --owner=0 --group=0 --mode=a+rX -cf .image/layer.tar app

  # The image is the base and one layer, so it takes no Docker engine.
  - id: push
    name: gcr.io/go-containerregistry/gcrane
    args:
      - mutate
      - ${_BASE}
      - --platform=linux/amd64
      - --append=.image/layer.tar
      - --entrypoint=/app/server
      - --env=HEARTH_AGENTS=/app/agents
      - --user=65532:65532
      - --tag=${_IMAGE}

  - id: deploy
    name: gcr.io/google.com/cloudsdktool/google-cloud-cli:stable
    entrypoint: bash
    args:
      - -euc
      - |
        # The worker goes first, so that it can read whatever the API writes.
        for service in ${_NAME}-worker ${_NAME}-api; do
          gcloud run services update "$$service" --region=${_REGION} --image=${_IMAGE}
          gcloud run services update-traffic "$$service" --region=${_REGION} --to-latest
        done

  - id: smoke-test
    name: gcr.io/google.com/cloudsdktool/google-cloud-cli:slim
    entrypoint: bash
    args:
      - -euo
      - pipefail
      - -c
      - |
        url=$$(gcloud run services describe ${_NAME}-api --region=${_REGION} --format='value(status.url)')
        token=$$(gcloud auth print-identity-token --audiences="$$url" \
          --impersonate-service-account=${_NAME}-build@${PROJECT_ID}.iam.gserviceaccount.com)
        call() { curl -sS --retry 3 -H "X-Serverless-Authorization: Bearer $$token" "$$url$$1"; }
        call /health | grep -F '{"status":"ok"}'
        # This reads the store. A service for end users must refuse it instead.
        call /apps/smoke-test/users/smoke-test/sessions | grep -E '^\[\]$$|"code":"unauthenticated"'
