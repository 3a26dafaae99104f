resource "google_cloud_run_v2_service" "this" {
  for_each = var.target == "cloud_run" ? local.roles : []

  project             = var.project_id
  location            = var.region
  name                = "${var.name}-${each.key}"
  ingress             = each.key == "api" ? "INGRESS_TRAFFIC_ALL" : "INGRESS_TRAFFIC_INTERNAL_ONLY"
  deletion_protection = false # It holds no data.

  invoker_iam_disabled = each.key == "api" && local.oidc_access == "no_iam_check"

  # Set the minimum on the service. On the template, a revision under test would keep instances too.
  scaling {
    min_instance_count = local.min_instances[each.key]
  }

  template {
    service_account                  = local.emails[each.key]
    timeout                          = "${local.timeout_seconds[each.key]}s"
    max_instance_request_concurrency = local.concurrency

    scaling {
      min_instance_count = 0
      max_instance_count = local.max_instances[each.key]
    }

    dynamic "vpc_access" {
      for_each = var.vpc[*]
      content {
        egress = vpc_access.value.egress

        network_interfaces {
          network    = vpc_access.value.network
          subnetwork = vpc_access.value.subnetwork
          tags       = vpc_access.value.tags
        }
      }
    }

    dynamic "volumes" {
      for_each = local.uses_sql_socket ? ["cloudsql"] : []
      content {
        name = volumes.value

        cloud_sql_instance {
          instances = [var.cloud_sql.instance]
        }
      }
    }

    containers {
      # Google's sample holds the place until the first build.
      image = "us-docker.pkg.dev/cloudrun/container/hello"

      resources {
        limits            = { cpu = "1", memory = "512Mi" }
        cpu_idle          = true
        startup_cpu_boost = true
      }

      # The server takes its port before it opens the store, so an open port proves nothing.
      # It answers only when all is open, which on SQL may take 90 seconds.
      startup_probe {
        period_seconds    = 1
        timeout_seconds   = 1
        failure_threshold = 120

        http_get {
          path = "/health"
        }
      }

      dynamic "volume_mounts" {
        for_each = local.uses_sql_socket ? ["cloudsql"] : []
        content {
          name       = volume_mounts.value
          mount_path = "/cloudsql"
        }
      }

      dynamic "env" {
        for_each = local.env[each.key]
        content {
          name  = env.key
          value = env.value
        }
      }

      dynamic "env" {
        for_each = local.secret_env[each.key]
        content {
          name = env.key
          value_source {
            secret_key_ref {
              secret  = env.value.secret
              version = env.value.version
            }
          }
        }
      }
    }
  }

  # These belong to whoever deploys, or rolls back.
  # The revision's name is not among them: an update that kept it would be refused.
  lifecycle {
    ignore_changes = [template[0].containers[0].image, traffic, client, client_version]
  }

  # A revision uses these as it starts, or for its first request.
  depends_on = [
    google_secret_manager_secret_iam_member.api_key,
    google_secret_manager_secret_iam_member.this,
    google_project_iam_member.this,
    google_project_iam_member.database,
    google_project_iam_member.cloud_sql,
    google_cloud_tasks_queue_iam_member.enqueue,
    google_service_account_iam_member.task_token,
  ]
}

locals {
  pinned_services = [for service in google_cloud_run_v2_service.this : service.name if anytrue([
    for target in service.traffic_statuses : target.type == "TRAFFIC_TARGET_ALLOCATION_TYPE_REVISION" && target.percent > 0
  ])]
}

# Warn, and do not fail: an apply may be what mends the build.
check "traffic_follows_the_latest_revision" {
  assert {
    condition     = length(local.pinned_services) == 0
    error_message = "A failed build or a rollback has pinned the traffic of ${join(" and ", local.pinned_services)}. Changed settings will serve only after the next build that passes. Unless a build was cancelled, and left its untested image, you can instead run: gcloud run services update-traffic SERVICE --project=${var.project_id} --region=${var.region} --to-latest"
  }
}
