story="A new version of a maintenance controller labels the two nodes of a gateway as excluded from load balancers. The third node is cordoned meanwhile, and the gateway's Service gets an annotation."

stage() {
  admin create namespace gateway
  admin cordon node-1
  workload Deployment gateway envoy 2 lab.test/busybox:1 default 'httpd -f -p 80'
  settle gateway deployment/envoy
  admin uncordon node-1
  ci -n gateway expose deployment envoy --name public --port 80 --type LoadBalancer --overrides '{"spec":{"externalTrafficPolicy":"Local"}}'
  controller StatefulSet upkeep maintainer 'sleep 20
    $api label --field-manager $api node node-2 node-3 node.kubernetes.io/exclude-from-external-load-balancers='
}

act() {
  sleep 15
  ci -n upkeep set image statefulset/maintainer main=lab.test/maintainer:2
  sleep 18
  oncall cordon node-1
  oncall -n gateway annotate service public owner=edge
  expect '{symptom: "ingress", cause: ["StatefulSet upkeep/maintainer"], actor: "system:serviceaccount:ci:deployer", needs: "objects", severity: "critical",
    confidence: "linked", innocent: ["Node node-1", "Service gateway/public"], mentions: ["public", "exclude-from-external-load-balancers"]}'
  sleep 85
}
