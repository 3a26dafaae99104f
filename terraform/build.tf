resource "google_artifact_registry_repository" "images" {
  project       = var.project_id
  location      = var.region
  repository_id = var.name
  format        = "DOCKER"

  depends_on = [google_project_service.this]
}

resource "google_artifact_registry_repository_iam_member" "build" {
  project    = var.project_id
  location   = var.region
  repository = google_artifact_registry_repository.images.name
  member     = local.members.build
  role       = "roles/artifactregistry.writer"
}

resource "google_storage_bucket" "source" {
  project                     = var.project_id
  name                        = "${var.project_id}-${var.name}-source"
  location                    = var.region
  uniform_bucket_level_access = true
  public_access_prevention    = "enforced"
  force_destroy               = true

  lifecycle_rule {
    condition {
      age            = 30
      matches_prefix = ["builds/"]
    }
    action {
      type = "Delete"
    }
  }

  depends_on = [google_project_service.this]
}

resource "google_storage_bucket_iam_member" "build" {
  bucket = google_storage_bucket.source.name
  member = local.members.build
  role   = "roles/storage.objectViewer"
}

resource "google_cloud_run_v2_service_iam_member" "deploy" {
  for_each = google_cloud_run_v2_service.this

  project  = var.project_id
  location = var.region
  name     = each.value.name
  member   = local.members.build
  role     = "roles/run.developer"
}

# The build deploys as the two services' accounts, and signs the smoke test's token as itself.
resource "google_service_account_iam_member" "build" {
  for_each = var.target == "cloud_run" ? { api = "serviceAccountUser", worker = "serviceAccountUser", build = "serviceAccountTokenCreator" } : {}

  service_account_id = google_service_account.this[each.key].name
  member             = local.members.build
  role               = "roles/iam.${each.value}"
}
