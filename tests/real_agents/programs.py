"""Runs each real coding agent in a terminal, in a scratch home and an empty environment."""

import contextlib
import json
import platform
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path

import psutil

from hub.testing import Hub

ROOT = Path(__file__).parents[2]
KEY = "made-up-key-for-the-scripted-model"
# A stop hook of the person's own. When its file is there, it thinks and then asks for more work.
_BLOCK = (
    """rm block 2>/dev/null && sleep 3 && echo '{"decision": "block", "reason": "[tool]"}'; true"""
)
STOP_HOOK = [{"hooks": [{"type": "command", "command": _BLOCK}]}]
_MARK = 'test "$2" != marked || touch marked\n'
_CPU = {"x86_64": "x64", "aarch64": "arm64"}.get(platform.machine())


class Program:
    """Subclasses say how to set the program up, and what its screen shows."""

    name = executable = installed_as = ready = asks = ""
    arguments = one_shot = ()
    deny_keys = interrupt_keys = ("Escape",)

    def __init__(self, installed, scratch, model_url):
        self.home, self.project = scratch / "home", scratch / "home" / "harbour"
        self._socket = scratch / "tmux"
        for folder in (self.project, scratch / "bin", scratch / "tmp"):
            folder.mkdir(parents=True)
        (scratch / "bin" / self.executable).symlink_to(
            installed / "node_modules" / self.installed_as
        )
        (scratch / "bin" / "node").symlink_to(shutil.which("node"))
        for script in ("ok.sh", "ask.sh"):
            (self.project / script).write_text(
                '#!/bin/sh\nsleep "$1"\necho "tide is 06:12"\n' + _MARK
            )
            (self.project / script).chmod(0o755)
        self.mark = self.project / "marked"
        (self.project / "mark.sh").write_text("#!/bin/sh\ntouch marked\n")
        (self.project / "mark.sh").chmod(0o755)
        self.env = {
            "HOME": str(self.home),
            "PATH": f"{scratch / 'bin'}:/usr/bin:/bin",
            "TMPDIR": str(scratch / "tmp"),
            "TERM": "xterm-256color",
            "LANG": "C.UTF-8",
            "SHELL": "/bin/bash",
        }
        self.set_up(model_url)

    def put(self, name, content):
        path = self.home / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content))

    def connect(self, *flags):
        command = [sys.executable, "-m", "hub", "connect", self.name, *flags]
        subprocess.run(command, env=self.env, cwd=ROOT, check=True)

    def start(self):
        variables = [f"{name}={value}" for name, value in self.env.items()]
        command = shlex.join(["env", "-i", *variables, self.executable, *self.arguments])
        self._tmux("new", "-d", "-x", "140", "-y", "60", "-c", self.project, f"exec {command}")
        self._process = psutil.Process(int(self._tmux("display", "-p", "#{pane_pid}")))
        self.get_ready()

    def run_once(self, prompt):
        """Answers one prompt with no terminal. Returns what it printed."""
        command = [self.executable, *self.one_shot, prompt]
        streams = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.STDOUT,
        }
        options = {"env": {**self.env, "PWD": str(self.project)}, "cwd": self.project, "text": True}
        return subprocess.run(command, **streams, **options, timeout=120, check=True).stdout

    def get_ready(self):
        self.expect(self.ready)

    def kill(self):
        """Kills the program and what it started, as a crash would."""
        for process in self._processes():
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()

    def end_commands(self):
        """Makes the hanging commands return."""
        for process in self._processes():
            with contextlib.suppress(psutil.NoSuchProcess):
                if process.name() == "sleep":
                    process.kill()

    def _processes(self):
        alive = self._process.is_running()
        return [self._process, *self._process.children(recursive=True)] if alive else []

    def clear_input(self):
        """An interrupted prompt may have been put back."""
        self.press("C-e", "C-u")

    def screen(self):
        return self._tmux("capture-pane", "-p", "-S", "-200")

    def expect(self, text):
        Hub.wait_for(lambda: text in self.screen(), 120)

    def press(self, *keys):
        for key in keys:
            # The programs take keys that come at once for a paste, or for a slip of the hand.
            time.sleep(0.7)
            self._tmux("send-keys", key)

    def prompt(self, text):
        time.sleep(1)
        self._tmux("send-keys", "-l", text)
        self.expect(text)
        self.press("Enter")

    def _tmux(self, *arguments):
        command = ["tmux", "-u", "-f", "/dev/null", "-S", self._socket, *arguments]
        return subprocess.run(command, env=self.env, capture_output=True, text=True).stdout


class ClaudeCode(Program):
    name, executable = "claude-code", "claude"
    installed_as = f"@anthropic-ai/claude-code-linux-{_CPU}/claude"
    one_shot = ("-p",)
    ready, asks = "❯", "Do you want to proceed?"

    def set_up(self, model_url):
        off = ("DISABLE_AUTOUPDATER", "DISABLE_TELEMETRY", "DISABLE_ERROR_REPORTING")
        self.env |= dict.fromkeys((*off, "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"), "1")
        self.env |= {"ANTHROPIC_API_KEY": KEY, "ANTHROPIC_BASE_URL": model_url}
        self.env["CLAUDE_CODE_TMPDIR"] = self.env["TMPDIR"]
        server = {"command": sys.executable, "args": [str(Path(__file__).with_name("harbour.py"))]}
        first_run = {
            "hasCompletedOnboarding": True,
            "theme": "dark",
            "customApiKeyResponses": {"approved": [KEY[-20:]], "rejected": []},
            "projects": {str(self.project): {"hasTrustDialogAccepted": True}},
            "mcpServers": {"harbour": server},
        }
        self.put(".claude.json", first_run)
        allowed = ["Bash(./ok.sh *)", "mcp__harbour__book"]
        permissions = {"defaultMode": "default", "allow": allowed}
        self.put(
            ".claude/settings.json", {"permissions": permissions, "hooks": {"Stop": STOP_HOOK}}
        )


class Codex(Program):
    name = executable = "codex"
    installed_as = "@openai/codex/bin/codex.js"
    arguments = ("--no-daemon", "--no-alt-screen")
    one_shot = ("exec", "--skip-git-repo-check")
    asks = "Would you like to run"

    def set_up(self, model_url):
        self.env["MOCK_KEY"] = KEY
        self.put(".codex/hooks.json", {"hooks": {"Stop": STOP_HOOK}})
        self.put(
            ".codex/config.toml",
            f"""
            model = "mock-model"
            model_provider = "mock"
            approval_policy = "on-request"
            sandbox_mode = "workspace-write"
            check_for_update_on_startup = false
            analytics.enabled = false
            feedback.enabled = false
            [features]
            daemon_auto_start = false
            daemon_updates = false
            apps = false
            plugins = false
            [model_providers.mock]
            name = "mock"
            base_url = "{model_url}/v1"
            env_key = "MOCK_KEY"
            wire_api = "responses"
            [projects."{self.project}"]
            trust_level = "trusted"
            """.strip(" "),
        )

    def get_ready(self):
        self.expect("Trust all and continue")
        self.press("Down", "Enter")
        self.expect("mock-model default")


class GeminiCli(Program):
    name, executable = "gemini-cli", "gemini"
    installed_as = "@google/gemini-cli/bundle/gemini.js"
    one_shot = ("-p",)
    ready, asks = "Type your message", "Allow once"

    def set_up(self, model_url):
        self.env |= {"GEMINI_API_KEY": KEY, "GOOGLE_GEMINI_BASE_URL": model_url}
        self.put(".gemini/trustedFolders.json", {str(self.project): "TRUST_FOLDER"})
        settings = {
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
            "privacy": {"usageStatisticsEnabled": False},
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "model": {"name": "gemini-2.5-flash"},
            "tools": {"useRipgrep": False},
            "hooks": {"AfterAgent": STOP_HOOK},
        }
        self.put(".gemini/settings.json", settings)
        rule = 'toolName = "run_shell_command"\ncommandPrefix = "./ok.sh"\ndecision = "allow"'
        self.put(".gemini/policies/ok.toml", f"[[rule]]\n{rule}\npriority = 100\n")


class Opencode(Program):
    name = executable = "opencode"
    installed_as = f"opencode-linux-{_CPU}/bin/opencode"
    one_shot = ("run",)
    ready, asks = "Ask anything", "Allow once"
    interrupt_keys = ("Escape", "Escape")

    def set_up(self, model_url):
        off = ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS", "CLAUDE_CODE")
        self.env |= {f"OPENCODE_DISABLE_{name}": "1" for name in off}
        self.env["npm_config_offline"] = "true"
        provider = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": f"{model_url}/v1", "apiKey": KEY},
            "models": {"mock-model": {"cost": {"input": 3, "output": 15}}},
        }
        settings = {
            "autoupdate": False,
            "share": "disabled",
            "model": "mock/mock-model",
            "small_model": "mock/mock-model",
            "enabled_providers": ["mock"],
            "permission": {"bash": {"*": "ask", "./ok.sh *": "allow"}},
            "provider": {"mock": provider},
        }
        self.put(".config/opencode/opencode.json", settings)


PROGRAMS = (ClaudeCode, Codex, GeminiCli, Opencode)
