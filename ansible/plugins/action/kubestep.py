"""Picks the binary that suits the node, which Ansible does not do for a binary module."""

from ansible.errors import AnsibleActionFail
from ansible.plugins.action import ActionBase

# By the output of `uname -sm`. The install role has the same table.
MODULES = {"Linux x86_64": "kubestep", "Linux aarch64": "kubestep_arm64"}


class ActionModule(ActionBase):
    def run(self, tmp=None, task_vars=None):
        self._supports_async = True
        result = super().run(tmp, task_vars)
        uname = self._low_level_execute_command("uname -sm", sudoable=False)
        platform = uname["stdout"].strip().rpartition("\n")[2]  # a login script may print first
        if platform not in MODULES:
            raise AnsibleActionFail(
                f"the collection has kubestep for {' and '.join(MODULES)}, "
                f"but `uname -sm` says {platform or uname['stderr']!r}"
            )
        in_background = bool(self._task.async_val)
        result.update(
            self._execute_module(
                module_name="kubestep.control_plane." + MODULES[platform],
                task_vars=task_vars,
                wrap_async=in_background,
            )
        )
        if "warnings" in result:  # Ansible shows a warning once, and does not say whose it is
            result["warnings"] = [f"{task_vars['inventory_hostname']}: {text}" for text in result["warnings"]]
        if not in_background:
            self._remove_tmp_path(self._connection._shell.tmpdir)
        return result
