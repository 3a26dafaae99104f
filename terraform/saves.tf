resource "google_pubsub_topic" "saves" {
  project = var.project_id
  name    = "${var.name}-saves"

  depends_on = [google_project_service.this]
}

resource "google_pubsub_topic_iam_member" "publish" {
  for_each = local.roles

  project = var.project_id
  topic   = google_pubsub_topic.saves.name
  member  = local.members[each.key]
  role    = "roles/pubsub.publisher"
}

resource "google_pubsub_subscription" "saves" {
  project              = var.project_id
  name                 = "${var.name}-saves"
  topic                = "projects/${var.project_id}/topics/${google_pubsub_topic.saves.name}"
  ack_deadline_seconds = 600

  expiration_policy {
    ttl = "" # Never. The default deletes a subscription after 31 idle days.
  }

  push_config {
    push_endpoint = "${local.services.worker.url}/tasks/save-memory"

    oidc_token {
      service_account_email = local.emails.caller
      audience              = local.services.worker.url
    }
  }

  retry_policy {
    minimum_backoff = "10s"
    maximum_backoff = "600s"
  }

  dead_letter_policy {
    dead_letter_topic     = google_pubsub_topic.dead_letters.id
    max_delivery_attempts = 10
  }
}

resource "google_pubsub_topic" "dead_letters" {
  project = var.project_id
  name    = "${var.name}-dead-letters"

  depends_on = [google_project_service.this]
}

# A topic with no subscription drops its messages.
resource "google_pubsub_subscription" "dead_letters" {
  project = var.project_id
  name    = "${var.name}-dead-letters"
  topic   = google_pubsub_topic.dead_letters.id

  expiration_policy {
    ttl = ""
  }
}

# Ask for Pub/Sub's own account. A new project may not have it yet, and a grant to a missing account fails.
resource "google_workload_identity_service_agent" "pubsub" {
  parent = "projects/${data.google_project.this.number}/locations/global/serviceProducers/pubsub.googleapis.com"

  depends_on = [google_project_service.this]
}

locals {
  # Take the number from the resource above, so that each grant waits for it.
  pubsub_agent = "serviceAccount:service-${split("/", google_workload_identity_service_agent.pubsub.parent)[1]}@gcp-sa-pubsub.iam.gserviceaccount.com"
}

resource "google_pubsub_topic_iam_member" "dead_letters" {
  project = var.project_id
  topic   = google_pubsub_topic.dead_letters.name
  member  = local.pubsub_agent
  role    = "roles/pubsub.publisher"
}

resource "google_pubsub_subscription_iam_member" "dead_letters" {
  project      = var.project_id
  subscription = google_pubsub_subscription.saves.name
  member       = local.pubsub_agent
  role         = "roles/pubsub.subscriber"
}

resource "google_service_account_iam_member" "push" {
  service_account_id = google_service_account.this["caller"].name
  member             = local.pubsub_agent
  role               = "roles/iam.serviceAccountOpenIdTokenCreator"
}

resource "google_cloud_scheduler_job" "sweep" {
  project  = var.project_id
  region   = var.region
  name     = "${var.name}-sweep"
  schedule = "*/${var.sweep_minutes} * * * *"

  # The sweep runs what is overdue within its request. Scheduler waits half an hour at most.
  attempt_deadline = "${min(1800, local.timeout_seconds.worker)}s"

  http_target {
    http_method = "POST"
    uri         = "${local.services.worker.url}/tasks/sweep"

    oidc_token {
      service_account_email = local.emails.caller
      audience              = local.services.worker.url
    }
  }
}
