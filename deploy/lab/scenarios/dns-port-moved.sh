story="A new version of a service mesh's node agent points the Service of cluster DNS at its own port, where nothing listens. Another system controller rolls out between that release and the write."

stage() {
  controller DaemonSet mesh agent 'sleep 35
    $api -n kube-system patch --field-manager $api service kube-dns-upstream --type json -p "[{\"op\":\"replace\",\"path\":\"/spec/ports/1/targetPort\",\"value\":15053}]"'
  controller Deployment kube-system image-cleaner true
}

act() {
  sleep 15
  ci -n mesh set image daemonset/agent main=lab.test/agent:2
  sleep 22
  ci -n kube-system set image deployment/image-cleaner main=lab.test/image-cleaner:2
  expect '{symptom: "dns", cause: ["DaemonSet mesh/agent"], actor: "system:serviceaccount:ci:deployer", severity: "critical", confidence: "linked",
    within: 150, innocent: ["Deployment kube-system/image-cleaner"], mentions: ["kube-dns-upstream", "targetPort"]}'
  admin -n kube-system wait service/kube-dns-upstream --for 'jsonpath={.spec.ports[1].targetPort}=15053' --timeout=90s
  # The caches keep their connections, which would go on working.
  drop ct original ip daddr 10.96.0.10
  sleep 70
}
