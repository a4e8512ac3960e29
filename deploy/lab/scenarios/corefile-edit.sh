story="Somebody moves cluster DNS to another port in its ConfigMap. While the kubelets fetch the edit, a system controller rolls out and the DNS Deployment gets an annotation. Then lookups fail."

stage() {
  controller Deployment kube-system cert-rotator true
}

corefile() { # port
  admin -n kube-system get configmap kube-dns -o json | jq --arg port "$1" '.data.Corefile |= sub("^\\.:[0-9]+"; ".:\($port)")' | oncall replace -f -
}

# Any change to a pod makes its kubelet fetch the ConfigMap now, and not within a minute or two.
refresh() { admin -n kube-system annotate pods -l k8s-app=kube-dns --overwrite "refreshed=$1"; }

act() {
  sleep 25
  corefile 5353
  expect '{symptom: "dns", cause: ["ConfigMap kube-system/kube-dns"], actor: "ops-oncall", severity: "critical", confidence: "linked",
    within: 120, innocent: ["Deployment kube-system/cert-rotator", "Deployment kube-system/kube-dns"], mentions: ["kube-dns"], resolves: true}'
  ci -n kube-system set image deployment/cert-rotator main=lab.test/cert-rotator:2
  ci -n kube-system annotate deployment/kube-dns owner=platform
  sleep 3
  refresh 1
  sleep 75
  corefile 53
  refresh 2
  settle kube-system deployment/kube-dns
  recovered
  sleep 170
}
