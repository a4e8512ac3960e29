story="A namespace's pod quota is lowered to what it uses. The next harmless release needs one more pod for a moment, and is refused."

stage() {
  admin create namespace reports
  admin -n reports create quota team --hard pods=10
  workload Deployment reports renderer 3 lab.test/busybox:1 default 'sleep 9999'
  settle reports deployment/renderer
}

act() {
  sleep 15
  oncall -n reports patch resourcequota team -p '{"spec":{"hard":{"pods":"3"}}}'
  sleep 30
  expect '{symptom: "quota", cause: ["ResourceQuota reports/team"], actor: "ops-oncall", confidence: "linked",
    innocent: ["Deployment reports/renderer"], mentions: ["renderer"]}'
  ci -n reports set image deployment/renderer main=lab.test/busybox:2
  sleep 90
}
