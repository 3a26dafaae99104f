# This file makes the queue that wakes the worker for each run and each delivery, and lets both services add to it.

# A deleted queue's name is blocked for days, and creating it again may only appear to work.
# This resource has a new id each time that the queue is made, so no name is ever used twice.
resource "terraform_data" "queue_suffix" {
  triggers_replace = [var.project_id, var.region, var.name]
}

resource "google_cloud_tasks_queue" "runs" {
  project  = var.project_id
  location = var.region
  name     = "${var.name}-runs-${substr(terraform_data.queue_suffix.id, 0, 8)}"

  # Leave a quarter of the worker's room to saves and the sweep.
  rate_limits {
    max_concurrent_dispatches = min(5000, local.max_instances.worker * local.concurrency * 3 / 4)
    max_dispatches_per_second = min(500, local.max_instances.worker * 25)
  }

  # Never give up. Hearth counts a run's tries itself, and a task must outlast an outage or a rollback.
  retry_config {
    max_attempts  = -1
    min_backoff   = "1s"
    max_backoff   = "300s"
    max_doublings = 8
  }

  depends_on = [google_project_service.this]
}

locals {
  queue = "projects/${var.project_id}/locations/${var.region}/queues/${google_cloud_tasks_queue.runs.name}"

  # The worker needs its own URL, and cannot read it from itself. Cloud Run gives each service
  # this one too, and a function is such a service. The limit on name keeps it within DNS's 63 characters.
  worker_url = "https://${var.name}-worker-${data.google_project.this.number}.${var.region}.run.app"
}

resource "google_cloud_tasks_queue_iam_member" "enqueue" {
  for_each = local.roles

  project  = var.project_id
  location = var.region
  name     = google_cloud_tasks_queue.runs.name
  member   = local.members[each.key]
  role     = "roles/cloudtasks.enqueuer"
}

# As for Pub/Sub, a new project may not have this account yet.
resource "google_workload_identity_service_agent" "tasks" {
  parent = "projects/${data.google_project.this.number}/locations/global/serviceProducers/cloudtasks.googleapis.com"

  depends_on = [google_project_service.this]
}

locals {
  tasks_agent = "serviceAccount:service-${split("/", google_workload_identity_service_agent.tasks.parent)[1]}@gcp-sa-cloudtasks.iam.gserviceaccount.com"
}

# A task carries the caller's token. Whoever adds the task must be allowed to act as the caller, and so must Cloud Tasks.
resource "google_service_account_iam_member" "task_token" {
  for_each = { api = local.members.api, worker = local.members.worker, tasks = local.tasks_agent }

  service_account_id = google_service_account.this["caller"].name
  member             = each.value
  role               = "roles/iam.serviceAccountUser"
}
