package serve

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestWithoutATokenOtherSitesAreKeptOut(t *testing.T) {
	handler := LocalOnly("https://aftershock.example.com/base", http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	for _, c := range []struct {
		host, site string
		want       int
	}{
		{"localhost:9740", "", http.StatusOK},
		{"[::1]:9740", "same-origin", http.StatusOK},
		{"aftershock.example.com", "", http.StatusOK},
		{"other.example.com:9740", "same-origin", http.StatusForbidden},
		{"127.0.0.1:9740", "cross-site", http.StatusForbidden},
	} {
		request, response := httptest.NewRequest(http.MethodPost, "http://"+c.host+"/audit", nil), httptest.NewRecorder()
		request.Header.Set("Sec-Fetch-Site", c.site)
		handler.ServeHTTP(response, request)
		assert.Equal(t, c.want, response.Code, c)
	}
}
