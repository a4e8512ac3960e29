story="A fail-closed webhook's certificate is replaced by one for another name. Nothing happens until its server is restarted, with a new build number, and every pod is refused."

stage() {
  webhook Validating audit pod-checker Ignore
  admin label namespace audit admission.example.test/exempt=true
  ci patch validatingwebhookconfiguration pod-checker --type json -p '[{"op":"replace","path":"/webhooks/0/failurePolicy","value":"Fail"}]'
  account audit issuer
}

act() {
  local cert
  cert=$("$lab" cert wrong DNS:checker.audit.svc)
  sleep 15
  admin -n audit create secret tls tls --cert "$cert.crt" --key "$cert.key" --dry-run=client -o json | as audit/issuer replace -f -
  sleep 25
  expect '{symptom: "webhook", needs: "audit", cause: ["Secret audit/tls"], actor: "system:serviceaccount:audit:issuer", severity: "critical", confidence: "linked",
    innocent: ["Deployment audit/pod-checker"], mentions: ["pod-checker", "certificate"]}'
  ci -n audit set env deployment/pod-checker BUILD=2
  settle audit deployment/pod-checker
  sleep 5
  ci -n shop rollout restart deployment/web
  sleep 75
}
