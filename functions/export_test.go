package functions

// Routes lists every route as its method and path.
func Routes() (all [][2]string) {
	for _, r := range new(Handler).routes() {
		all = append(all, [2]string{r.method, r.path})
	}
	return all
}
