resource "google_project_service" "this" {
  for_each = toset(concat(
    ["artifactregistry", "cloudbuild", "cloudscheduler", "cloudtrace", "firestore", "iam", "iamcredentials", "logging", "monitoring", "pubsub", "run", "storage", "telemetry"],
    length(local.vertex_users) > 0 ? ["aiplatform"] : [],
    var.api_key_secret == null ? [] : ["secretmanager"],
    var.target == "functions" ? ["cloudfunctions"] : [],
  ))

  project            = var.project_id
  service            = "${each.key}.googleapis.com"
  disable_on_destroy = false
}

data "google_project" "this" {
  project_id = var.project_id
}
