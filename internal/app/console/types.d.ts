// The shapes that the console reads from the API.

type Values = Record<string, unknown>;

interface Place {
  app: string;
  user: string;
  /** It is empty for a new session. */
  session: string;
}

interface ErrorBody {
  error: string;
  code: string;
}

interface Listing<T> {
  items: T[];
  more: boolean;
}

/** A file that the browser holds. */
interface Attachment {
  id: string;
  name: string;
}

interface Part {
  text?: string;
  thought?: boolean;
  partMetadata?: Values;
  inlineData?: { mimeType: string; data: string; displayName?: string };
  fileData?: { fileUri: string; mimeType?: string; displayName?: string };
  functionCall?: { id?: string; name: string; args?: Values };
  functionResponse?: { id?: string; name: string; response: Values };
}

interface Content {
  role?: string;
  parts?: Part[];
}

interface TurnEvent {
  id: string;
  invocationId: string;
  author: string;
  branch?: string;
  partial?: boolean;
  content?: Content;
  longRunningToolIds?: string[];
  errorCode?: string;
  errorMessage?: string;
  actions?: {
    stateDelta?: Values;
    artifactDelta?: Record<string, number>;
    skipSummarization?: boolean;
    rewindBeforeInvocationId?: string;
    requestedToolConfirmations?: Values;
    compaction?: { compactedContent: Content };
  };
  customMetadata?: { seq?: number; trigger?: unknown; stateOps?: { op: string; key: string; value?: unknown }[] };
  usageMetadata?: { promptTokenCount?: number; toolUsePromptTokenCount?: number; candidatesTokenCount?: number; thoughtsTokenCount?: number };
  groundingMetadata?: { groundingChunks?: { web?: { title?: string; uri?: string } }[] };
}

interface Session {
  id: string;
  state: Values;
  events: TurnEvent[];
  lastUpdateTime: number;
}

interface Info {
  scripted: boolean;
  setup: string[];
  suggestions: Record<string, string[] | null> | null;
  problem: string;
}

interface Span {
  kind: string;
  name: string;
  outcome: string;
  start: number;
  took: number;
}

interface ModelCall {
  agent: string;
  messages: number;
  body?: { instruction?: string; contents?: Content[] };
  withheld?: "temp" | "size";
}

interface Spent {
  agent: string;
  input: number;
  output: number;
  estimated: number;
}

interface Trace {
  spans: Span[] | null;
  requests: ModelCall[] | null;
  spent: Spent[] | null;
  events: TurnEvent[] | null;
}

interface Memory {
  id: string;
  kind?: "message" | "fact";
  content: Content;
  author: string;
  timestamp: string;
  score?: number;
  sessionId?: string;
  eventId?: string;
  sources?: { sessionId: string; eventId: string }[];
  profile?: boolean;
  validUntil?: string;
  replacedBy?: string;
}

interface RunOutcome {
  status: "scheduled" | "running" | "waiting" | "succeeded" | "failed" | "cancelled";
  runAt: string;
  answer?: string;
  error?: string;
}

interface Run extends RunOutcome {
  id: string;
  sessionId: string;
  cron?: string;
  timeZone?: string;
  trigger?: string;
  preview?: string;
  continuedBy?: string;
  last?: RunOutcome;
}

interface Approval {
  id: string;
  userId: string;
  sessionId: string;
  tool: string;
  args: Values | null;
  hint: string;
  approver: "user" | "staff";
  createTime: string;
  reopened?: boolean;
}

/** The arguments of a call that asks for approval. */
interface Question {
  originalFunctionCall?: Part["functionCall"];
  toolConfirmation?: { hint?: string };
  approver?: string;
}

interface Feedback {
  invocationId: string;
  score: number;
  comment?: string;
}

interface Usage {
  turns: number;
  modelCalls: number;
  inputTokens: number;
  outputTokens: number;
  cachedTokens: number;
  estimatedTokens?: number;
}

interface UsageReport {
  days: (Usage & { date: string })[];
  total: Usage;
}

interface ArtifactVersion {
  version: number;
  createTime: number;
  mimeType?: string;
}

interface JSON {
  rawJSON?: (text: string) => unknown;
}
