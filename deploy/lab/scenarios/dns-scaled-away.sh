story="Somebody scales cluster DNS to zero in the wrong cluster, seconds after a system controller rolled out and just before another does."

stage() {
  controller Deployment kube-system log-forwarder true
  controller Deployment kube-system quota-sync true
}

act() {
  sleep 20
  ci -n kube-system set image deployment/log-forwarder main=lab.test/log-forwarder:2
  sleep 8
  expect '{symptom: "dns", cause: ["Deployment kube-system/kube-dns"], actor: "ops-oncall", severity: "critical", confidence: "linked",
    innocent: ["Deployment kube-system/log-forwarder", "Deployment kube-system/quota-sync"], mentions: ["replicas"]}'
  oncall -n kube-system scale deployment/kube-dns --replicas 0
  ci -n kube-system set image deployment/quota-sync main=lab.test/quota-sync:2
  sleep 90
}
