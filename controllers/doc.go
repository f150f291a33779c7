// Package controllers holds piloop's two programs of reconcilers, which share state only through the API.
//
//   - cluster is the controller. It pins a Session's engine, binds the Session to a node, and orders its Turns.
//   - nodeagent is the node agent. It runs what is bound to its node.
//
// A status has one writer at a time: the controller until it sets nodeName there, and from then on that node. The controller
// also writes for a node that is silent, and keeps status.idleSince.
//
// Both use status (what a status says, as pure functions), dependency (what a Turn or a fork waits for), index (lookups in the
// cache) and apiclient (reads and writes). The tests here run both programs against a real API server.
package controllers
