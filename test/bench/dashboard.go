package main

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"time"
)

// page is a page of the dashboard. It counts as loaded if it contains the text.
type page struct{ work, path, text string }

// benchPages starts the dashboard, and times its start and each of the pages.
func benchPages(b *bench, s *server, pages ...page) {
	start := time.Now()
	dashboard, link, err := s.Dashboard()
	check(err)
	defer func() { _ = dashboard.Stop() }() // How it exits is no part of the measurement.
	b.report(absolute("piloop dashboard there, from its start to its link", millis(time.Since(start)), noLimit, "ms"))
	for _, p := range pages {
		took := medians(15, timed(func() { p.load(b, link) }))
		b.report(absolute(p.work, millis(took[0]), 100, "ms"))
	}
}

func (p page) load(b *bench, link string) {
	request := must(http.NewRequestWithContext(b.ctx, http.MethodGet, link+p.path, nil))
	response, err := http.DefaultClient.Do(request)
	check(err)
	defer response.Body.Close()
	if body := must(io.ReadAll(response.Body)); !bytes.Contains(body, []byte(p.text)) {
		check(fmt.Errorf("%s has no %s: %s", p.work, p.text, response.Status))
	}
}
