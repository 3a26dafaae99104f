# This file tests what runs need: the queue, the webhook, and a worker that can run agents.

mock_provider "google" {
  mock_data "google_project" {
    defaults = { number = "1234" }
  }
  mock_resource "google_service_account" {
    defaults = { name = "projects/demo-project/serviceAccounts/account@demo-project.iam.gserviceaccount.com" }
  }
  mock_resource "google_vertex_ai_reasoning_engine" {
    defaults = { name = "4242" }
  }
  mock_resource "google_cloud_run_v2_service" {
    defaults = { uri = "https://service.example" }
  }
}

variables {
  project_id = "demo-project"
}

run "defaults" {
  assert {
    condition = alltrue([for env in local.env :
      env.HEARTH_QUEUE == "projects/demo-project/locations/us-central1/queues/${google_cloud_tasks_queue.runs.name}" &&
      env.HEARTH_WORKER_URL == "https://hearth-worker-1234.us-central1.run.app" &&
      "serviceAccount:${env.HEARTH_WORKER_ACCOUNT}" == google_cloud_run_v2_service_iam_member.worker.member &&
      !contains(keys(env), "HEARTH_WEBHOOK_URL")
    ]) && contains(keys(google_project_service.this), "cloudtasks")
    error_message = "Both services must enqueue for the worker, as the account that may call it."
  }
  assert {
    condition     = can(regex("^hearth-runs-[0-9a-f]{8}$", google_cloud_tasks_queue.runs.name))
    error_message = "The queue's name must have a random end."
  }
  assert {
    condition     = google_cloud_tasks_queue.runs.retry_config[0].max_attempts == -1 && google_cloud_tasks_queue.runs.rate_limits[0].max_concurrent_dispatches == 240
    error_message = "The queue must never give up, and must leave the worker some room."
  }
  assert {
    condition = toset([for grant in google_cloud_tasks_queue_iam_member.enqueue : "${grant.member} ${grant.role}"]) == toset([
      "${local.members.api} roles/cloudtasks.enqueuer", "${local.members.worker} roles/cloudtasks.enqueuer",
    ]) && !anytrue([for grant in google_project_iam_member.this : can(regex("cloudtasks|iam\\.", grant.role))])
    error_message = "The services may add tasks to this queue, and do nothing else."
  }
  assert {
    condition = toset([for grant in google_service_account_iam_member.task_token : grant.member]) == toset([
      local.members.api, local.members.worker, "serviceAccount:service-1234@gcp-sa-cloudtasks.iam.gserviceaccount.com",
    ])
    error_message = "The services and Cloud Tasks must be able to give a task its token."
  }
  assert {
    condition     = google_cloud_run_v2_service.this["worker"].template[0].timeout == "540s" && google_cloud_scheduler_job.sweep.attempt_deadline == "540s"
    error_message = "The worker and Scheduler must wait for a sweep's last turn."
  }
  assert {
    condition     = strcontains(google_monitoring_alert_policy.late_runs.conditions[0].condition_prometheus_query_language[0].query, "hearth.run.lateness") && strcontains(google_monitoring_alert_policy.deliveries_given_up.conditions[0].condition_matched_log[0].filter, "hearth-worker")
    error_message = "Late runs and deliveries given up must each have an alert."
  }
}

run "the_worker_can_run_the_agents" {
  variables {
    memory               = "store"
    turn_timeout_seconds = 900
    env                  = { HEARTH_MODEL = "gemini-x" }
    oidc                 = { issuer = "https://issuer.example", audience = "app" }
    webhook              = { url = "https://shop.example/hooks?from=hearth", secret = "webhook-key", secret_version = 2 }
  }

  assert {
    condition     = toset([for name, value in local.env.api : name if lookup(local.env.worker, name, "") != value]) == toset(["HEARTH_ROLE", "HEARTH_AUTH", "HEARTH_OIDC_ISSUER", "HEARTH_OIDC_AUDIENCE"])
    error_message = "The two services may differ only in who calls them."
  }
  assert {
    condition     = contains(keys(google_project_iam_member.this), "worker aiplatform.user")
    error_message = "The worker needs the model, whatever the bank."
  }
  assert {
    condition     = google_cloud_run_v2_service.this["worker"].template[0].timeout == "1140s" && google_cloud_scheduler_job.sweep.attempt_deadline == "1140s"
    error_message = "The timeouts must grow with the turn's."
  }
  assert {
    condition = alltrue([for service in google_cloud_run_v2_service.this :
      { for env in service.template[0].containers[0].env : env.name => "${env.value_source[0].secret_key_ref[0].secret}:${env.value_source[0].secret_key_ref[0].version}" if length(env.value_source) > 0 } == { HEARTH_WEBHOOK_SECRET = "webhook-key:2" }
    ]) && keys(google_secret_manager_secret_iam_member.this) == ["api webhook-key", "worker webhook-key"] && contains(keys(google_project_service.this), "secretmanager")
    error_message = "Both services must read the webhook's key from Secret Manager."
  }
  assert {
    condition     = output.env.worker.HEARTH_WEBHOOK_URL == "https://shop.example/hooks?from=hearth" && !contains(keys(output.env.worker), "HEARTH_WEBHOOK_SECRET")
    error_message = "Only the webhook's URL may be a plain variable."
  }
}

run "functions_at_the_limits" {
  variables {
    target               = "functions"
    source_dir           = "tests/source"
    agents_dir           = "agents"
    turn_timeout_seconds = 3480
    max_instances        = 1000
    webhook              = { url = "https://shop.example", secret = "webhook-key" }
  }

  assert {
    condition = alltrue([for function in google_cloudfunctions2_function.this :
      function.service_config[0].environment_variables.HEARTH_QUEUE == local.queue &&
      endswith(function.service_config[0].environment_variables.HEARTH_AGENTS, "/agents") &&
      [for env in function.service_config[0].secret_environment_variables : "${env.key} ${env.version}"] == ["HEARTH_WEBHOOK_SECRET latest"]
    ])
    error_message = "Both functions need the queue, the agents and the webhook's key."
  }
  assert {
    condition     = google_cloudfunctions2_function.this["worker"].service_config[0].timeout_seconds == 3600 && google_cloud_scheduler_job.sweep.attempt_deadline == "1800s"
    error_message = "The timeouts must stay within the services' limits."
  }
  assert {
    condition     = google_cloud_tasks_queue.runs.rate_limits[0].max_concurrent_dispatches == 5000 && google_cloud_tasks_queue.runs.rate_limits[0].max_dispatches_per_second == 500
    error_message = "The rates must stay within the limits of Cloud Tasks."
  }
}

run "the_key_itself" {
  command = plan

  variables {
    webhook = { url = "https://shop.example", secret = "whsec_AAAA" }
    env     = { HEARTH_WEBHOOK_SECRET = "whsec_AAAA" }
  }

  expect_failures = [var.webhook, var.env]
}

run "a_password_in_the_url" {
  command = plan

  variables {
    webhook = { url = "https://ada:hush@shop.example/hooks", secret = "webhook-key" }
    secrets = { HEARTH_QUEUE = { secret = "queue" } }
  }

  expect_failures = [var.webhook, var.secrets]
}
