story="Six guardrails are tightened or tidied away within seconds, each in one team's namespace. None breaks anything until that team's next harmless release needs a new pod."

teams='limits security accounts priority policy keys'

stage() {
  local ns
  for ns in $teams; do
    admin create namespace "$ns"
    admin -n "$ns" create serviceaccount app
    workload Deployment "$ns" "$ns-api" 2 lab.test/busybox:1 app 'httpd -f -p 80'
  done
  admin create priorityclass batch-high --value 1000
  ci -n limits set resources deployment/limits-api --limits memory=256Mi
  ci -n priority patch deployment priority-api -p '{"spec":{"template":{"spec":{"priorityClassName":"batch-high"}}}}'
  ci -n keys create configmap settings --from-literal mode=fast --from-literal ttl=60
  ci -n keys set env deployment/keys-api --from configmap/settings
  for ns in $teams; do settle "$ns" "deployment/$ns-api"; done
}

release() { # namespace, the objects of which one is to blame
  expect "{symptom: \"$1\", cause: [$2], actor: \"ops-oncall\", confidence: \"linked\", innocent: [\"Deployment $1/$1-api\"], mentions: [\"$1-api\"]}"
  ci -n "$1" set env "deployment/$1-api" BUILD=2
  sleep 8
}

act() {
  sleep 20
  oncall -n limits apply -f - <<<'{"apiVersion":"v1","kind":"LimitRange","metadata":{"name":"small"},"spec":{"limits":[{"type":"Container","max":{"memory":"128Mi"}}]}}'
  oncall label namespace security pod-security.kubernetes.io/enforce=restricted
  oncall -n accounts delete serviceaccount app
  oncall delete priorityclass batch-high
  oncall apply -f - <<<'{"apiVersion":"admissionregistration.k8s.io/v1","kind":"ValidatingAdmissionPolicy","metadata":{"name":"need-owner"},"spec":{
    "matchConstraints":{"resourceRules":[{"apiGroups":[""],"apiVersions":["v1"],"operations":["CREATE"],"resources":["pods"]}]},
    "validations":[{"expression":"has(object.metadata.labels.owner)","message":"pods need an owner label"}]}}'
  oncall apply -f - <<<'{"apiVersion":"admissionregistration.k8s.io/v1","kind":"ValidatingAdmissionPolicyBinding","metadata":{"name":"owners"},"spec":{
    "policyName":"need-owner","validationActions":["Deny"],"matchResources":{"namespaceSelector":{"matchLabels":{"kubernetes.io/metadata.name":"policy"}}}}}'
  oncall -n keys patch configmap settings --type json -p '[{"op":"remove","path":"/data/mode"}]'
  sleep 30
  release limits '"LimitRange limits/small"'
  release security '"Namespace security"'
  release accounts '"ServiceAccount accounts/app"'
  release priority '"PriorityClass batch-high"'
  release policy '"ValidatingAdmissionPolicy need-owner", "ValidatingAdmissionPolicyBinding owners"'
  release keys '"ConfigMap keys/settings"'
  sleep 70
}
