package engine

// Capabilities say what an engine can do. Code that treats engines differently asks these, and never an engine's name.
type Capabilities struct {
	// Title is what messages call the engine.
	Title string
	// Program is the executable that the engine needs on PATH. It is empty for an engine that runs within the node agent.
	Program string
	// Steering says that a running Turn takes further messages.
	Steering bool
	// ToolPolicies says that the engine can withhold a tool, and can wait for the user's approval of a call.
	ToolPolicies bool
}
