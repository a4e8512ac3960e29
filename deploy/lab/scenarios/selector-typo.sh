story="A Service's selector gets a typo seconds after a harmless release of the workload behind it, and the Service loses every endpoint."

stage() {
  admin create namespace billing
  workload Deployment billing invoices 2 lab.test/busybox:1 default 'httpd -f -p 80'
  ci -n billing expose deployment invoices --port 80
  settle billing deployment/invoices
}

act() {
  sleep 20
  ci -n billing set image deployment/invoices main=lab.test/busybox:2
  settle billing deployment/invoices
  expect '{symptom: "endpoints", cause: ["Service billing/invoices"], actor: "ops-oncall", confidence: "linked",
    innocent: ["Deployment billing/invoices"], mentions: ["selector"]}'
  oncall -n billing patch service invoices -p '{"spec":{"selector":{"app":"invoice"}}}'
  sleep 80
}
