story="The only node of a class loses the label that a workload selects. Another node is labelled, the workload is released, and its new pods fit nowhere."

stage() {
  admin label node node-3 example.test/disk=ssd
  admin create namespace metrics
  workload Deployment metrics store 2 lab.test/busybox:1 default 'sleep 9999'
  ci -n metrics patch deployment store -p '{"spec":{"template":{"spec":{"nodeSelector":{"example.test/disk":"ssd"}}}}}'
  settle metrics deployment/store
}

act() {
  sleep 15
  oncall label node node-3 example.test/disk-
  sleep 25
  oncall label node node-1 example.test/rack=7
  expect '{symptom: "unschedulable", cause: ["Node node-3"], actor: "ops-oncall", confidence: "linked",
    innocent: ["Deployment metrics/store", "Node node-1"], mentions: ["example.test/disk", "store"]}'
  ci -n metrics set image deployment/store main=lab.test/busybox:2
  sleep 95
}
