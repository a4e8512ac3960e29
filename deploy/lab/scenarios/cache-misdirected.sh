story="The DNS cache on every node is given a resolver that does not exist for outside names, and is restarted. A system controller rolls out in between."

stage() {
  controller Deployment kube-system event-exporter true
}

act() {
  sleep 15
  admin -n kube-system get configmap node-local-dns -o json | jq '.data.Corefile |= sub("/etc/resolv.conf"; "10.200.0.99")' | oncall replace -f -
  sleep 10
  ci -n kube-system set image deployment/event-exporter main=lab.test/event-exporter:2
  sleep 5
  expect '{symptom: "dns", cause: ["ConfigMap kube-system/node-local-dns"], actor: "ops-oncall", confidence: "linked", within: 120,
    innocent: ["Deployment kube-system/event-exporter", "DaemonSet kube-system/node-local-dns"], mentions: ["10.200.0.99"]}'
  ci -n kube-system rollout restart daemonset/node-local-dns
  sleep 110
}
