package e2e

import (
	"regexp"
	"strings"
	"testing"
)

const tutorialPath = "../docs/tutorial.md"

// The sentence before a block of the tutorial tells its reader, and so its test, where the
// block goes.
var (
	createCaption  = regexp.MustCompile("Create `([^`]+)`:$")
	replaceCaption = regexp.MustCompile("Replace `([^`]+)`[^.]*:$")
	insertCaption  = regexp.MustCompile("In `([^`]+)`, add this below the line that starts with `([^`]+)`:$")
)

// A tutorialBlock is one fenced block of the page.
type tutorialBlock struct {
	line     int
	language string
	caption  string // the paragraph before it, on one line
	text     string
}

// A shownCommand is a command of a console block, and what the page says that it prints.
type shownCommand struct {
	command, output string
}

func tutorialBlocks(page string) []tutorialBlock {
	var blocks []tutorialBlock
	for _, match := range fencedBlock.FindAllStringSubmatchIndex(page, -1) {
		before := page[:match[0]]
		paragraphs := strings.Split(strings.TrimSpace(before), "\n\n")
		blocks = append(blocks, tutorialBlock{
			line:     1 + strings.Count(before, "\n"),
			language: page[match[2]:match[3]],
			caption:  strings.ReplaceAll(paragraphs[len(paragraphs)-1], "\n", " "),
			text:     page[match[4]:match[5]],
		})
	}
	return blocks
}

// shownCommands splits a console block at its prompts.
func shownCommands(t *testing.T, text string) []shownCommand {
	var commands []shownCommand
	for line := range strings.Lines(text) {
		command, hasPrompt := strings.CutPrefix(line, "$ ")
		switch {
		case hasPrompt:
			commands = append(commands, shownCommand{command: command})
		case len(commands) == 0:
			t.Fatalf("the output %q has no command", line)
		default:
			commands[len(commands)-1].output += line
		}
	}
	return commands
}
