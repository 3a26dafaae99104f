package devserver

import (
	"errors"
	"net/http"
	"time"

	"github.com/hearth/hearth/emulator/proxy"
	"github.com/hearth/hearth/emulator/scripted"
)

// faults let a developer see how a client copes with a slow or failing store or model.
type faults struct {
	StoreDelay     time.Duration `placeholder:"TIME" help:"Delay each Firestore call."`
	StoreError     float64       `placeholder:"CHANCE" help:"Fail a commit before it is applied, with this chance from 0 to 1."`
	StoreLostReply float64       `placeholder:"CHANCE" help:"Lose the reply to a commit that was applied."`
	ModelDelay     time.Duration `placeholder:"TIME" help:"Delay each reply of the scripted model."`
	ModelRateLimit float64       `placeholder:"CHANCE" help:"Answer a model call with 429."`
	ModelCut       float64       `placeholder:"CHANCE" help:"Cut the model's reply short."`
}

func (f faults) check() error {
	for _, chance := range []float64{f.StoreError, f.StoreLostReply, f.ModelRateLimit, f.ModelCut} {
		inRange := 0 <= chance && chance <= 1 // NaN is not.
		if !inRange {
			return errors.New("the chance in a --fault flag must be from 0 to 1")
		}
	}
	if f.StoreDelay < 0 || f.ModelDelay < 0 {
		return errors.New("the delay in a --fault flag cannot be negative")
	}
	return nil
}

func (f faults) inStore() bool { return f.StoreDelay > 0 || f.StoreError > 0 || f.StoreLostReply > 0 }

func (f faults) inModel() bool { return f.ModelDelay > 0 || f.ModelRateLimit > 0 || f.ModelCut > 0 }

func (f faults) injectInStore(p *proxy.Proxy) {
	for _, fault := range []proxy.Fault{
		{Delay: f.StoreDelay},
		{Method: "Commit", Fail: proxy.Refuse, Probability: f.StoreError, Seed: 1},
		{Method: "Commit", Fail: proxy.LoseReply, Probability: f.StoreLostReply, Seed: 2},
	} {
		if fault.Delay > 0 || fault.Probability > 0 {
			p.Inject(fault)
		}
	}
}

func (f faults) injectInModel(model *scripted.Server) {
	for _, fault := range []scripted.Fault{
		{Status: http.StatusTooManyRequests, Probability: f.ModelRateLimit, Seed: 3},
		{Cut: true, AfterChunks: 1, Probability: f.ModelCut, Seed: 4},
		{Delay: f.ModelDelay},
	} {
		if fault.Delay > 0 || fault.Probability > 0 {
			model.Inject(fault)
		}
	}
}
