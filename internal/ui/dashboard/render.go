package dashboard

import (
	"embed"
	"errors"
	"fmt"
	"html/template"
	"net/http"
	"net/url"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/piloop/piloop/internal/text/clip"
	"github.com/piloop/piloop/internal/ui/transcript"
)

//go:embed static templates
var files embed.FS

func (d *Dashboard) parseTemplates() *template.Template {
	return template.Must(template.New("").Funcs(template.FuncMap{
		"link":        d.link,
		"server":      func() string { return d.server },
		"serverFlags": func() string { return d.serverFlags },
		"text":        transcript.Safe,
		"head":        head,
		"markdown":    markdown,
		"count":       count,
		"dollars":     dollars,
		"duration":    duration,
		"lower":       func(word any) string { return strings.ToLower(fmt.Sprint(word)) },
		"turnLink":    d.turnLink,
		"flags":       func() string { return d.flags },
		"exact":       transcript.Exact,
		"stamp":       func(t time.Time) string { return t.UTC().Format(time.RFC3339) },
	}).ParseFS(files, "templates/*.html"))
}

// link takes names of objects, which need no escaping.
func (d *Dashboard) link(steps ...any) string {
	path := d.base
	for _, step := range steps {
		path += fmt.Sprint("/", step)
	}
	return path
}

func (d *Dashboard) render(name string, data any) string {
	var html strings.Builder
	if err := d.templates.ExecuteTemplate(&html, name, data); err != nil {
		return `<p class="error">` + template.HTMLEscapeString(err.Error()) + "</p>"
	}
	return strings.TrimSpace(html.String())
}

func (d *Dashboard) writePage(w http.ResponseWriter, status int, name string, data any) {
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	fmt.Fprint(w, d.render(name, data))
}

// fail answers a request for a page with an error page, and one of the script with text to show.
func (d *Dashboard) fail(w http.ResponseWriter, r *http.Request, err error) {
	status := http.StatusBadRequest
	known, ok := errors.AsType[*apierrors.StatusError](err)
	if ok && known.ErrStatus.Code >= http.StatusBadRequest {
		status = int(known.ErrStatus.Code)
	}
	if _, unreached := errors.AsType[*url.Error](err); unreached {
		status = http.StatusBadGateway
	}
	if r.Method == http.MethodGet && r.Header.Get("Sec-Fetch-Dest") != "empty" {
		d.writePage(w, status, "failure", err.Error())
	} else {
		http.Error(w, err.Error(), status)
	}
}

// head is the beginning of a text, on one line.
func head(limit int, text string) string {
	short := strings.Join(strings.Fields(clip.Head(text, limit)), " ")
	if len(text) > limit {
		short += "…"
	}
	return transcript.Safe(short)
}

func count(n int64) string {
	switch {
	case n >= 1e9:
		return fmt.Sprintf("%.1fG", float64(n)/1e9)
	case n >= 1e6:
		return fmt.Sprintf("%.1fM", float64(n)/1e6)
	case n >= 1e4:
		return fmt.Sprintf("%.1fk", float64(n)/1e3)
	}
	return fmt.Sprint(n)
}

func dollars(amount float64) string {
	if amount > 0 && amount < 0.1 {
		return fmt.Sprintf("$%.4f", amount)
	}
	return fmt.Sprintf("$%.2f", amount)
}

func duration(d time.Duration) string {
	switch {
	case d < time.Second:
		return fmt.Sprint(d.Milliseconds(), " ms")
	case d < time.Minute:
		return fmt.Sprintf("%.1f s", d.Seconds())
	}
	return d.Round(time.Second).String()
}
