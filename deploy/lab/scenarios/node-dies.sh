story="A node's machine dies just after the node was labelled and a DaemonSet was released. No change is to blame."

stage() {
  admin create namespace logging
  workload DaemonSet logging shipper 1 lab.test/busybox:1 default 'sleep 9999'
  settle logging daemonset/shipper
}

act() {
  sleep 15
  ci -n logging set image daemonset/shipper main=lab.test/busybox:2
  settle logging daemonset/shipper
  oncall label node node-3 example.test/rack=9
  expect '{symptom: "node", cause: [], within: 120, innocent: ["Node node-3", "DaemonSet logging/shipper"], mentions: ["node-3"]}'
  "$lab" stop-node 3
  sleep 150
}
