// Package web serves the pages and the API: incidents, health, silences, acknowledging and resolving.
package web

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"aftershock.dev/aftershock/correlate/incident"
	"aftershock.dev/aftershock/ingest/observation"
	"aftershock.dev/aftershock/sinks/internal/deliver"
	"aftershock.dev/aftershock/sinks/internal/link"
	"aftershock.dev/aftershock/sinks/internal/page"
	"aftershock.dev/aftershock/sinks/internal/wording"
)

// maxListed bounds each list of the overview.
const maxListed = 200

// State is what the correlators know, across all clusters.
type State interface {
	Incidents(ctx context.Context) ([]incident.Incident, error)
	Silences(ctx context.Context) ([]incident.Silence, error)
	Health(ctx context.Context) ([]incident.Health, error)
}

// Server holds what the routes need. Links.Token is the bearer token; without it, nobody is asked for one.
type Server struct {
	State        State
	Publish      func(ctx context.Context, cluster string, c observation.Control) error
	Destinations func() []deliver.Status
	Archive      Archive
	Links        link.Maker
	Log          *slog.Logger

	pages *page.Pages
}

// problem is an error that is the caller's to mend.
type problem struct {
	status int
	text   string
}

func (p *problem) Error() string { return p.text }

func problemf(status int, format string, args ...any) error {
	return &problem{status, fmt.Sprintf(format, args...)}
}

// Handler returns the routes.
func (s *Server) Handler() http.Handler {
	s.pages = page.New()
	mux := http.NewServeMux()
	for pattern, route := range map[string]func(http.ResponseWriter, *http.Request) error{
		"GET /{$}":                                s.overview,
		"GET /api/v1/incidents":                   s.listIncidents,
		"GET /api/v1/incidents/{id}":              s.getIncident,
		"POST /api/v1/incidents/{id}/acknowledge": s.decide(observation.Acknowledge),
		"POST /api/v1/incidents/{id}/resolve":     s.decide(observation.Resolve),
		"GET /api/v1/silences":                    s.listSilences,
		"POST /api/v1/silences":                   s.setSilence,
		"DELETE /api/v1/silences/{id}":            s.liftSilence,
		"GET /api/v1/health":                      s.listHealth,
		"GET /api/v1/destinations":                s.listDestinations,
	} {
		mux.Handle(pattern, s.guard(route, s.authorized))
	}
	mux.Handle("GET /incidents/{id}", s.guard(s.detail, func(r *http.Request) bool { return s.authorized(r) || s.signed(r) }))
	for pattern, target := range map[string]string{"GET /incidents": "./", "GET /incidents/{$}": "../"} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, _ *http.Request) {
			// http.Redirect would make the target absolute, and lose a proxy's prefix.
			w.Header().Set("Location", target)
			w.WriteHeader(http.StatusFound)
		})
	}
	// A browser sends a remembered password along with any page's form.
	return http.NewCrossOriginProtection().Handler(mux)
}

// guard lets a request through to a route if it is allowed, and answers for the route's error.
func (s *Server) guard(route func(http.ResponseWriter, *http.Request) error, allowed func(*http.Request) bool) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Cache-Control", "no-store")
		header.Set("Content-Security-Policy", page.Policy+"; frame-ancestors 'none'")
		header.Set("Referrer-Policy", "no-referrer")
		header.Set("X-Content-Type-Options", "nosniff")
		var err error
		switch {
		case allowed(r):
			err = route(w, r)
		case s.Links.Token == "":
			err = problemf(http.StatusForbidden, "without a token, only localhost and the host of the external URL are served")
		case isAPI(r):
			header.Set("WWW-Authenticate", `Bearer realm="Aftershock"`)
			err = problemf(http.StatusUnauthorized, "the token (AFTERSHOCK_TOKEN) is missing or wrong")
		default:
			header.Set("WWW-Authenticate", `Basic realm="Aftershock"`)
			err = problemf(http.StatusUnauthorized, "Follow an incident's link, or sign in with any name and the token as the password.")
		}
		if err != nil {
			s.fail(w, r, err)
		}
	})
}

func isAPI(r *http.Request) bool { return strings.HasPrefix(r.URL.Path, "/api/") }

func (s *Server) fail(w http.ResponseWriter, r *http.Request, err error) {
	p, known := errors.AsType[*problem](err)
	if !known {
		s.Log.Warn("cannot answer a request", "route", r.Pattern, "error", err)
		p = &problem{http.StatusServiceUnavailable, "Aftershock cannot answer just now; its log says why"}
	}
	if isAPI(r) {
		reply(w, p.status, Failure{p.text})
	} else {
		http.Error(w, p.text, p.status)
	}
}

func equal(a, b string) bool {
	x, y := sha256.Sum256([]byte(a)), sha256.Sum256([]byte(b))
	return subtle.ConstantTimeCompare(x[:], y[:]) == 1
}

// authorized takes the token as a bearer token, or from a browser as a password. Without a token it takes any
// request for a name of this server, which keeps out a web page whose own name was pointed at loopback.
func (s *Server) authorized(r *http.Request) bool {
	if s.Links.Token == "" {
		host := (&url.URL{Host: r.Host}).Hostname()
		_, notAddress := netip.ParseAddr(host)
		external, err := url.Parse(s.Links.ExternalURL)
		return notAddress == nil || strings.EqualFold(host, "localhost") || err == nil && strings.EqualFold(host, external.Hostname())
	}
	_, given, basic := r.BasicAuth()
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); !basic && strings.EqualFold(scheme, "Bearer") {
		given = token
	}
	return equal(given, s.Links.Token)
}

func (s *Server) signed(r *http.Request) bool {
	return s.Links.Token != "" && equal(r.URL.Query().Get(link.KeyParameter), link.Sign(s.Links.Token, r.PathValue("id")))
}

// find looks for an incident in the correlators, and then in the archive.
func (s *Server) find(ctx context.Context, id string) (*incident.Incident, error) {
	all, live := s.State.Incidents(ctx)
	if i := slices.IndexFunc(all, func(inc incident.Incident) bool { return inc.ID == id }); i >= 0 {
		return &all[i], nil
	}
	record, err := s.Archive.load(ctx, id)
	if err == nil && record.Exists() {
		return &record.Value, nil
	}
	if err := errors.Join(live, err); err != nil {
		return nil, err
	}
	return nil, problemf(http.StatusNotFound, "there is no incident %q, or it is no longer kept", wording.Clip(id, 100))
}

func (s *Server) detail(w http.ResponseWriter, r *http.Request) error {
	inc, err := s.find(r.Context(), r.PathValue("id"))
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	return s.pages.Detail(w, page.Detail{Incident: inc, TraceURL: s.Links.For(inc).Trace, Navigable: s.authorized(r)})
}

func (s *Server) overview(w http.ResponseWriter, r *http.Request) error {
	all, err := s.State.Incidents(r.Context())
	if err != nil {
		return err
	}
	o := page.Overview{Destinations: s.Destinations()}
	if o.Health, err = s.State.Health(r.Context()); err != nil {
		return err
	}
	if o.Silences, err = s.State.Silences(r.Context()); err != nil {
		return err
	}
	for _, inc := range all {
		switch inc.State {
		case incident.Open:
			o.Open = append(o.Open, inc)
		case incident.Resolved:
			o.Ended = append(o.Ended, inc)
		}
	}
	newest := func(a, b incident.Incident) int { return b.OpenedAt.Compare(a.OpenedAt) }
	slices.SortStableFunc(o.Open, func(a, b incident.Incident) int { return cmp.Or(b.Severity.Rank()-a.Severity.Rank(), newest(a, b)) })
	slices.SortStableFunc(o.Ended, newest)
	for _, list := range []*[]incident.Incident{&o.Open, &o.Ended} {
		shown, rest := wording.First(*list, maxListed)
		*list, o.Omitted = shown, o.Omitted+rest
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	return s.pages.Overview(w, o)
}
