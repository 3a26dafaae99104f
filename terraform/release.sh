#!/usr/bin/env bash
# This file puts an image on the two Cloud Run services, so that it takes traffic only after its smoke test.
# cloudbuild.yaml runs it three times, around that test:
#
#   lock     waits until no other build is deploying
#   stage    starts a revision of each service, with no traffic and a URL of its own
#   finish   moves the traffic if the test passed, and otherwise withdraws the image; then it unlocks
#
# The steps leave notes for each other in .release.
set -euo pipefail
shopt -s inherit_errexit
: "${PROJECT:?}" "${REGION:?}" "${NAME:?}" "${IMAGE:?}" "${BUILD:?}"

# The worker goes first, so that it can read whatever the API writes, and has the agent of any run that the API accepts.
services=("$NAME-worker" "$NAME-api")
tag=build-${BUILD:0:8}
lock_object=gs://$PROJECT-$NAME-source/release.lock
# The steps that hold the lock time out after 20 minutes in all. An older lock is a cancelled build's.
lock_seconds=1500

run() { gcloud run "$@" --project="$PROJECT" --region="$REGION" --quiet; }

# field SERVICE KEY prints one field of a service.
field() { run services describe "$1" --format="value($2)"; }

# routes SERVICE spec|status KEY KEY prints two fields of each route, with a tab between them.
routes() { run services describe "$1" --flatten="$2.traffic[]" --format="value($2.traffic.$3,$2.traffic.$4)"; }

# candidate SERVICE KEY prints a field of the route to this build's revision, and fails if there is none.
candidate() {
  routes "$1" status tag "$2" | awk -F '\t' -v tag="$tag" '$1 == tag { print $2; found = 1 } END { exit !found }'
}

# untag SERVICE closes the URL of this build's revision, and any that a cancelled build left.
untag() {
  local tags
  tags=$(routes "$1" spec tag revisionName | awk -F '\t' '$1 ~ /^build-[0-9a-f]+$/ { print $1 }' | paste -sd ,)
  if [ -z "$tags" ]; then return; fi
  # While the latest revision is one that did not start, gcloud reports a failure though it made the change.
  run services update-traffic "$1" --remove-tags="$tags" || echo "Check that $1 no longer has the tags $tags." >&2
}

lock() {
  local holder generation created age misses=0
  rm -rf .release
  mkdir .release
  echo "$BUILD" >.release/build
  # Generation 0 means that the object must not exist, so only one build succeeds.
  until gcloud storage cp .release/build "$lock_object" --if-generation-match=0 2>.release/refusal; do
    holder=$(gcloud storage objects describe "$lock_object" --format='value(generation,creation_time)') || holder=
    if [ -z "$holder" ]; then
      # Either the holder has just finished, or this build may not write the lock.
      misses=$((misses + 1))
      if [ "$misses" -lt 6 ]; then
        sleep 10
        continue
      fi
      cat .release/refusal >&2
      echo "Cannot create $lock_object. Run terraform apply, which lets the build do that." >&2
      exit 1
    fi
    read -r generation created <<<"$holder"
    age=$(($(date +%s) - $(date -d "$created" +%s)))
    if [ "$age" -gt "$lock_seconds" ]; then
      # Name the generation, because another build may have replaced the old lock already.
      gcloud storage rm "$lock_object" --if-generation-match="$generation" || sleep 10
    else
      echo "Waiting for another build, which has held $lock_object for $age seconds."
      sleep 10
    fi
  done
  gcloud storage objects describe "$lock_object" --format='value(generation)' >.release/generation
}

stage() {
  local service
  for service in "${services[@]}"; do
    untag "$service"
    # This fails unless the revision answers its startup probe.
    # That is the worker's test, since the build cannot reach it.
    run services update "$service" --image="$IMAGE" --no-traffic --tag="$tag"
  done
  # A token is for the service's own URL, even when it is sent to a tag's.
  field "$NAME-api" status.url >.release/audience
  candidate "$NAME-api" url >.release/url
}

# promote SERVICE gives this build's revision all the traffic.
promote() {
  local tested latest
  tested=$(candidate "$1" revisionName)
  latest=$(field "$1" status.latestCreatedRevisionName)
  if [ "$latest" = "$tested" ]; then
    # Following the latest revision ends the pin, so that Terraform's later revisions get traffic.
    run services update-traffic "$1" --to-latest
  else
    echo "$latest was made during this build and is untested, so $1 stays pinned to $tested." >&2
    run services update-traffic "$1" --to-revisions="$tested=100"
  fi
}

# withdraw SERVICE puts the image that serves back in the service's template, and moves no traffic.
# Terraform makes its revisions from that template, so they must not inherit the image that failed.
withdraw() {
  local image serving
  image=$(field "$1" 'spec.template.spec.containers[0].image')
  if [ "$image" != "$IMAGE" ]; then return; fi
  serving=$(routes "$1" status percent revisionName | sort -rn | awk -F '\t' 'NR == 1 { print $2 }')
  image=$(run revisions describe "$serving" --format='value(status.imageDigest)')
  run services update "$1" --image="$image" --no-traffic
  echo "$1 is pinned to $serving until a build passes. To end that sooner, run:" >&2
  echo "  gcloud run services update-traffic $1 --project=$PROJECT --region=$REGION --to-latest" >&2
}

# clean_up runs at the end of finish, however that ends. It tries each part even if another fails.
clean_up() {
  local status=$? service
  set +e
  for service in "${services[@]}"; do
    (set -e; untag "$service")
    if [ "$status" != 0 ]; then (set -e; withdraw "$service"); fi
  done
  gcloud storage rm "$lock_object" --if-generation-match="$(cat .release/generation)"
  exit "$status"
}

finish() {
  local service
  trap clean_up EXIT
  if [ ! -e .release/passed ]; then
    echo "The new image did not start or failed its smoke test, so no traffic moves. The two steps above say why." >&2
    exit 1
  fi
  for service in "${services[@]}"; do promote "$service"; done
}

case ${1:-} in
lock) lock ;;
stage) stage ;;
finish) finish ;;
*)
  echo "usage: release.sh lock|stage|finish" >&2
  exit 2
  ;;
esac
