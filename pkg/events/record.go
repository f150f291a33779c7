package events

import (
	"encoding/json"
	"strconv"
)

// Record is an event as it is stored and served: encoded once, however many read it.
type Record struct {
	Seq  int64
	Type Type
	Turn string
	JSON []byte
}

// Event decodes the record.
func (r Record) Event() (Event, error) {
	var event Event
	err := json.Unmarshal(r.JSON, &event)
	return event, err
}

func encode(events ...Event) ([]Record, error) {
	records := make([]Record, len(events))
	for i, event := range events {
		event.Seq = 0
		body, err := json.Marshal(event)
		if err != nil {
			return nil, err
		}
		records[i] = Record{Type: event.Type, Turn: event.Turn, JSON: body}
	}
	return records, nil
}

// numbered gives the record its seq. Only the writer knows the seq. It splices the number into the JSON,
// so that the callers can encode their events in parallel and the one writer does not have to.
func (r Record) numbered(seq int64) Record {
	const key = `{"seq":`
	body := append(make([]byte, 0, len(r.JSON)+20), key...)
	body = strconv.AppendInt(body, seq, 10)
	r.Seq = seq
	r.JSON = append(body, r.JSON[len(key+"0"):]...)
	return r
}
