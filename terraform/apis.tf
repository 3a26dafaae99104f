# This file turns on the APIs, and does what must wait for them on a new project.

# The provider calls Resource Manager to read the project, and to enable any other API.
resource "google_project_service" "resource_manager" {
  project            = var.project_id
  service            = "cloudresourcemanager.googleapis.com"
  disable_on_destroy = false
}

resource "google_project_service" "this" {
  for_each = toset(concat(
    ["artifactregistry", "cloudbuild", "cloudscheduler", "cloudtrace", "iam", "iamcredentials", "logging", "monitoring", "pubsub", "run"],
    ["cloudtasks", "serviceusage", "storage", "telemetry", "workloadidentity"],
    local.uses_firestore ? ["firestore"] : [],
    length(local.vertex_users) > 0 ? ["aiplatform"] : [],
    local.uses_secrets ? ["secretmanager"] : [],
    local.uses_sql_socket ? ["sqladmin"] : [],
    var.vpc != null ? ["compute"] : [],
    var.target == "functions" ? ["cloudfunctions"] : [],
  ))

  project            = var.project_id
  service            = "${each.key}.googleapis.com"
  disable_on_destroy = false

  depends_on = [google_project_service.resource_manager]
}

# Wait for Resource Manager alone. Waiting for every API would make the number unknown
# whenever an input needs one more, and each grant that uses the number would be replaced.
data "google_project" "this" {
  project_id = var.project_id

  depends_on = [google_project_service.resource_manager]
}
