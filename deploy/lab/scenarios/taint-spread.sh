story="A new version of a GPU operator taints every node. No release anywhere can be scheduled from then on."

stage() {
  controller Deployment gpu gpu-operator 'sleep 12; $api taint --field-manager $api nodes --all example.test/gpu=true:NoSchedule'
}

act() {
  sleep 15
  ci -n gpu set image deployment/gpu-operator main=lab.test/gpu-operator:2
  admin wait node/node-3 --for 'jsonpath={.spec.taints[0].key}=example.test/gpu' --timeout=90s
  oncall label node node-2 example.test/rack=4
  expect '{symptom: "unschedulable", cause: ["Deployment gpu/gpu-operator"], actor: "system:serviceaccount:ci:deployer", confidence: "linked",
    innocent: ["Node node-2"], mentions: ["example.test/gpu"]}'
  ci -n shop set env deployment/web BUILD=tainted
  sleep 115
}
