package systemd

import (
	"context"
	"fmt"

	godbus "github.com/godbus/dbus/v5"
)

// A Command is what systemd runs when it next starts a service.
type Command struct {
	Path string
	// Argv still has its variables, such as $ARGS.
	Argv             []string
	Environment      []string
	EnvironmentFiles []string
}

// ServiceCommand returns a service's ExecStart.
func ServiceCommand(ctx context.Context, unit string) (c Command, err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	conn, err := connect(ctx)
	if err != nil {
		return c, err
	}
	defer conn.Close()
	properties, err := conn.GetUnitTypePropertiesContext(ctx, unit, "Service")
	if err != nil {
		return c, fmt.Errorf("asking systemd about %s: %w", unit, err)
	}
	// org.freedesktop.systemd1(5) has the layout of these.
	starts, _ := properties["ExecStart"].([][]any)
	files, _ := properties["EnvironmentFiles"].([][]any)
	if len(starts) != 1 || godbus.Store(starts[0][:2], &c.Path, &c.Argv) != nil {
		return c, fmt.Errorf("%s does not exist, or does not start exactly one program", unit)
	}
	c.Environment, _ = properties["Environment"].([]string)
	for _, file := range files {
		c.EnvironmentFiles = append(c.EnvironmentFiles, fmt.Sprint(file[0]))
	}
	return c, nil
}

// Reload has systemd read its unit files again.
func Reload(ctx context.Context) error {
	conn, err := connect(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	return conn.ReloadContext(ctx)
}
