routes: []
