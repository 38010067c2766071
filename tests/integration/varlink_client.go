// Drives the agent through the Varlink project's own Go library, and prints what it saw as JSON.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"log"
	"os"
	"strings"

	"github.com/varlink/go/varlink"
	"github.com/varlink/go/varlink/idl"
)

type object = map[string]interface{}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func methodsOf(agent *varlink.Connection, name string) (methods []string) {
	description, err := agent.GetInterfaceDescription(context.Background(), name)
	must(err)
	// This library's parser takes no capitals in an interface's name, though its calls do.
	parsed, err := idl.New(strings.Replace(description, name, strings.ToLower(name), -1))
	must(err)
	for _, method := range parsed.Methods {
		methods = append(methods, method.Name)
	}
	return methods
}

func call(agent *varlink.Connection, method string, parameters object) (reply object) {
	err := agent.Call(context.Background(), "io.bindd.Agent."+method, parameters, &reply)
	var refusal *varlink.Error
	if errors.As(err, &refusal) {
		return object{"error": refusal.Name}
	}
	must(err)
	return reply
}

func main() {
	agent, err := varlink.NewConnection(context.Background(), "unix:"+os.Args[1])
	must(err)
	defer agent.Close()

	var product string
	var names []string
	must(agent.GetInfo(context.Background(), nil, &product, nil, nil, &names))
	interfaces := object{}
	for _, name := range names {
		interfaces[name] = methodsOf(agent, name)
	}

	must(json.NewEncoder(os.Stdout).Encode(object{
		"product":    product,
		"interfaces": interfaces,
		"answers": []object{
			call(agent, "Acquire", object{"job": "first", "bamount": 3}),
			call(agent, "Acquire", object{"job": "second", "bamount": 2}),
			call(agent, "Release", object{"job": "first"}),
		},
	}))
}
