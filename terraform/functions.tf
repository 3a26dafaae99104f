data "archive_file" "source" {
  count = var.target == "functions" ? 1 : 0

  type        = "zip"
  source_dir  = var.source_dir
  output_path = "${path.root}/.terraform/${var.name}-source.zip"
  # Hidden files hold keys and local conversations, and state files hold secrets.
  excludes = ["**/.?*", "**/.?*/**", "**/*.tfstate*", "**/*.tfvars"]
}

resource "google_storage_bucket_object" "source" {
  count = var.target == "functions" ? 1 : 0

  bucket = google_storage_bucket.source.name
  name   = "functions/${data.archive_file.source[0].output_sha256}.zip"
  source = data.archive_file.source[0].output_path
}

resource "google_cloudfunctions2_function" "this" {
  for_each = var.target == "functions" ? local.roles : []

  project  = var.project_id
  location = var.region
  name     = "${var.name}-${each.key}"

  build_config {
    runtime           = "go126"
    entry_point       = "Hearth"
    service_account   = google_service_account.this["build"].name
    docker_repository = google_artifact_registry_repository.images.id

    source {
      storage_source {
        bucket = google_storage_bucket.source.name
        object = google_storage_bucket_object.source[0].name
      }
    }
  }

  service_config {
    service_account_email            = local.emails[each.key]
    ingress_settings                 = each.key == "api" ? "ALLOW_ALL" : "ALLOW_INTERNAL_ONLY"
    timeout_seconds                  = local.timeout_seconds[each.key]
    available_cpu                    = "1"
    available_memory                 = "512Mi"
    min_instance_count               = local.min_instances[each.key]
    max_instance_count               = local.max_instances[each.key]
    max_instance_request_concurrency = local.concurrency
    all_traffic_on_latest_revision   = !var.hold_function_traffic
    direct_vpc_egress                = var.vpc == null ? null : "VPC_EGRESS_${var.vpc.egress}"

    dynamic "direct_vpc_network_interface" {
      for_each = var.vpc[*]
      content {
        network    = direct_vpc_network_interface.value.network
        subnetwork = direct_vpc_network_interface.value.subnetwork
        tags       = direct_vpc_network_interface.value.tags
      }
    }

    # The buildpack moves the source into this directory.
    environment_variables = merge(local.env[each.key], var.agents_dir == null ? {} : {
      HEARTH_AGENTS = "serverless_function_source_code/${var.agents_dir}"
    })

    dynamic "secret_environment_variables" {
      for_each = local.secret_env[each.key]
      content {
        key        = secret_environment_variables.key
        project_id = var.project_id
        secret     = secret_environment_variables.value.secret
        version    = secret_environment_variables.value.version
      }
    }
  }

  # A function is built and started within the apply, so all that it uses must be there.
  depends_on = [
    google_secret_manager_secret_iam_member.api_key,
    google_secret_manager_secret_iam_member.this,
    google_storage_bucket_iam_member.build,
    google_project_iam_member.database,
    google_pubsub_topic_iam_member.publish,
    google_cloud_tasks_queue_iam_member.enqueue,
    google_service_account_iam_member.task_token,
    google_firestore_field.this,
    google_artifact_registry_repository_iam_member.build,
    google_project_iam_member.this,
    google_project_iam_member.function_source,
  ]
}

# Cloud Functions copies the source to a bucket of its own, and builds from there.
resource "google_project_iam_member" "function_source" {
  count = var.target == "functions" ? 1 : 0

  project = var.project_id
  member  = local.members.build
  role    = "roles/storage.objectViewer"

  condition {
    title      = "function sources"
    expression = "resource.name.startsWith(\"projects/_/buckets/gcf-v2-\") || resource.name.startsWith(\"projects/_/buckets/run-sources-\")"
  }
}
