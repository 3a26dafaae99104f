package evalset

import (
	"google.golang.org/genai"

	"github.com/hearth/hearth/sessionstore"
)

// TurnOf returns what came of a message, from the events that followed it.
// It leaves out the events of an agent that ran as a tool, because ADK's sessions do not have those.
func TurnOf(message *genai.Content, events []*sessionstore.Event) Turn {
	turn := Turn{Message: (*Content)(message), Steps: &Steps{}}
	answerAt := -1
	for _, event := range events {
		turn.InvocationID = event.InvocationID
		byAgent := event.Author != sessionstore.UserAuthor && event.Author != sessionstore.SystemAuthor
		// A question reaches the user from any depth.
		isHidden := event.InTool() && len(event.LongRunningToolIDs) == 0
		if event.Content == nil || !byAgent || isHidden {
			continue
		}
		content := &Content{Role: event.Content.Role, Parts: PlainParts(event.Content)}
		// A later answer with no text, such as a tool's result, does not replace one with text.
		if event.Final() && (content.Text() != "" || turn.Answer.Text() == "") {
			turn.Answer = content
			answerAt = len(turn.Steps.Events)
		}
		if event.InTool() {
			content = onlyQuestions(content)
		}
		turn.Steps.Events = append(turn.Steps.Events, Event{Author: event.Author, Content: content, ModelVersion: event.ModelVersion})
	}
	if answerAt >= 0 {
		answer := turn.Answer.asEvent()
		if len(answer.Calls())+len(answer.Results()) == 0 {
			turn.Steps.Events[answerAt].Content = nil // It stands once, as the answer.
		}
	}
	return turn
}

// PlainParts returns copies of a content's parts, without what only their provider can read. content may be nil.
func PlainParts(content *genai.Content) []*genai.Part {
	var parts []*genai.Part
	for _, part := range (*Content)(content).parts() {
		plain := *part
		plain.ThoughtSignature = nil
		plain.PartMetadata = nil
		parts = append(parts, &plain)
	}
	return parts
}

// onlyQuestions returns a content's requests for approval, and nothing else of it.
func onlyQuestions(content *Content) *Content {
	questions := &Content{Role: content.Role}
	for _, part := range content.Parts {
		if part.FunctionCall != nil && part.FunctionCall.Name == sessionstore.ConfirmationCall {
			questions.Parts = append(questions.Parts, part)
		}
	}
	return questions
}
