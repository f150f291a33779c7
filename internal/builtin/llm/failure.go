package llm

// Failure is a request that has brought no answer. The relay knows why, by a reference in the message.
type Failure struct {
	// Status is the HTTP status of a refusal, and 0 for any other failure.
	Status  int
	Message string
}

var errIncomplete = &Failure{Message: "the answer ended before it was complete"}

func (f *Failure) Error() string { return f.Message }
